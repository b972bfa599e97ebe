"""A checkpoint's frozen encoders, rebuilt for speed. Each gives open_clip's own result."""
