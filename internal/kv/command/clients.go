package command

var clientCommands = []command{}
