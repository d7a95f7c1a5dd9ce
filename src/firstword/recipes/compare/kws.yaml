# The rows of `firstword compare` for a keyword spotter. Each is the recipe with these settings on top.
baseline: scratch
rows:
  scratch:
    title: from scratch
    set:
      distill: {logit: 0, relation: 0, bidirectional: 0}
    main: true
  logit:
    title: logit KD
    set:
      distill: {logit: 0.5, relation: 0, bidirectional: 0}
    main: true
  feature:
    title: feature KD
    set:
      distill: {logit: 0, relation: 0, bidirectional: 0, feature: 1}
    main: true
  inter-sample:
    title: inter-sample relational KD
    set:
      distill: {logit: 0, relation: 0, bidirectional: 0, inter_sample: 1}
    main: true
  bi:
    title: logit KD + L_bi
    set:
      distill: {logit: 0.5, relation: 0, bidirectional: 0.3}
    main: true
  rel:
    title: logit KD + L_rel
    set:
      distill: {logit: 0.5, relation: 1, bidirectional: 0}
    main: true
  rel-bi:
    title: logit KD + L_rel + L_bi
    set:
      distill: {logit: 0.5, relation: 1, bidirectional: 0.3}
    main: true
  future-free:
    title: logit KD + a future-free target
    set:
      distill: {logit: 0.5, relation: 0, bidirectional: 0, future_free: 1}
    main: true
  pooled-12:
    title: L_rel + L_bi, L = 12
    set:
      distill: {logit: 0.5, relation: 1, bidirectional: 0.3, steps_per_second: 12}
  pooled-48:
    title: L_rel + L_bi, L = 48
    set:
      distill: {logit: 0.5, relation: 1, bidirectional: 0.3, steps_per_second: 48}
  pooled-98:
    title: L_rel + L_bi, L = 98
    set:
      distill: {logit: 0.5, relation: 1, bidirectional: 0.3, steps_per_second: 98}
