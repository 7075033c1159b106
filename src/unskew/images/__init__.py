"""Image files: decoding them, the sources that hold them, and the cache of decoded pixels."""
