package command

var sortCommands = []command{}
