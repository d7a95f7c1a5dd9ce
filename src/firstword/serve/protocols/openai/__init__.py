"""OpenAI's transcription API: uploads, and the realtime WebSocket."""
