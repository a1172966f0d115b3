"""The experiments of the CTGNet and FCT papers."""
