package command

var keyCommands = []command{}
