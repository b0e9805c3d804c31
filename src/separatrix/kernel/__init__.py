"""Every kernel model is one quadratic programme: `dual` states it, and `plan` has it solved."""
