"""The configuration, the cost model's rates, the GPU library and facts about the machine."""
