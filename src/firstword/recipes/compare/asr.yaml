# The rows of `firstword compare` for a recogniser. Each is the recipe with these settings on top.
baseline: u2pp-320
rows:
  u2pp-320:
    title: U2++, 320 ms
    set: {distill.weight: 0, streaming.dynamic_chunks: true}
    decode_chunk_ms: 320
    main: true
  u2pp-40:
    title: U2++, 40 ms
    set: {distill.weight: 0, streaming.dynamic_chunks: true}
    main: true
  plain:
    title: 40 ms chunks, undistilled
    set: {distill.weight: 0}
  peak-first:
    title: Peak-first
    set: {distill.weight: 0, loss.peak_first_weight: 3}
  trimtail:
    title: TrimTail
    set: {distill.weight: 0, augment.trim_tail_ms: 500}
  tab-0:
    title: TAB 0
    set: {distill.tab_ms: 0}
    main: true
  tab-40:
    title: TAB 40 ms
    set: {distill.tab_ms: 40}
  tab-80:
    title: TAB 80 ms
    set: {distill.tab_ms: 80}
    main: true
  tab-120:
    title: TAB 120 ms
    set: {distill.tab_ms: 120}
  tab-160:
    title: TAB 160 ms
    set: {distill.tab_ms: 160}
  student-first:
    title: TAB 80 ms, student first in KL
    set: {distill.tab_ms: 80, distill.direction: student_teacher}
  alpha-0.05:
    title: TAB 80 ms, alpha 0.05
    set: {distill.tab_ms: 80, distill.weight: 0.05}
  alpha-1:
    title: TAB 80 ms, alpha 1
    set: {distill.tab_ms: 80, distill.weight: 1}
