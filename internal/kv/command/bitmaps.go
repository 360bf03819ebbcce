package command

var bitmapCommands = []command{}
