package command

var listCommands = []command{}
