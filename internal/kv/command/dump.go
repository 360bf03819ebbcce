package command

var dumpCommands = []command{}
