"""The built-in catalogue, written with the public builders."""
