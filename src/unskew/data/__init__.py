"""Tables, folders, feature vectors, splits, image decoding and the image cache."""
