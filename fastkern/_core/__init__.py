"""The call frame, the dtypes and the C runtime, on which every other package builds."""
