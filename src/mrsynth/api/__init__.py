"""The Python verbs. Each imports torch on its first call, so that importing mrsynth is quick."""
