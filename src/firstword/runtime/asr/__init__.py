"""Runs a recogniser: search, endpoints, hotwords and subtitles."""
