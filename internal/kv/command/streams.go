package command

var streamCommands = []command{}
