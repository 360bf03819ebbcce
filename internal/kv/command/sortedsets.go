package command

var sortedSetCommands = []command{}
