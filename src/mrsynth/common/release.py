"""The release's number. It is written here because a bundle's copy of the code is not an installed package."""

VERSION = "0.4.0"
