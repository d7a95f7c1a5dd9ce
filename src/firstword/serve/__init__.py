"""Serves OpenAI's transcription API, Vosk's WebSocket protocol and Wyoming. One scheduler batches their streams."""
