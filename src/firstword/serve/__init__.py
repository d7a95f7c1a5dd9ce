"""Live streams over Vosk's WebSocket protocol and Wyoming, batched by one scheduler."""
