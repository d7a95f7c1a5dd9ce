services:
  firstword:
    build: .
    environment:
      FIRSTWORD_TOKEN: ${FIRSTWORD_TOKEN:?choose a token, which clients then give as their API key}
    ports:
      - "127.0.0.1:2700:2700"  # without the address, other machines can reach it too
    volumes:
      - models:/data
    restart: unless-stopped
    stop_grace_period: 15s

volumes:
  models:
