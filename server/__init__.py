"""One server for many CTranslate2 translation and Whisper models."""
