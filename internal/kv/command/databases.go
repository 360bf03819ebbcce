package command

var databaseCommands = []command{}
