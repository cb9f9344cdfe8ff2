# Only the parameters are learned, and every episode runs to the step limit.
stops: false
