package command

var hashCommands = []command{}
