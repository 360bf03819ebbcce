package command

var storageCommands = []command{}
