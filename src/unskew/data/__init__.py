"""Tables, folders, splits, image decoding and the image cache."""
