name: linear_stack
