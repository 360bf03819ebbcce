package command

func (c *Call) persistenceInfo() []string { return []string{"loading:0"} }
