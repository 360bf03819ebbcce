package command

var hyperLogLogCommands = []command{}
