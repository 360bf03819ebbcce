package command

var scriptCommands = []command{}
