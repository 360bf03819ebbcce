package command

var expiryCommands = []command{}
