package command

var stringCommands = []command{}
