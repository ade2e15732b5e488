"""Tenon under ONNX Runtime's name, for code that cannot be edited."""
