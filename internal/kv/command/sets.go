package command

var setCommands = []command{}
