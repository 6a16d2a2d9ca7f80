package backend

// Help lends the engine the caller's core, before a wait that its packets may end.
func (c *CPU) Help() { c.engine.Help() }
