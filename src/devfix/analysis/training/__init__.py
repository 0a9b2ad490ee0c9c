"""One more reading, for programs that start a job, use mixed precision or compile a model.

It is made as the second rank of a second machine, and follows dtypes. No other program pays for it.
"""
