package command

var serverCommands = []command{}
