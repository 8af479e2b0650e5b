"""`shardline.tokenize`: the kernels for a Hugging Face `Dataset`, with no spec, storage or build."""
