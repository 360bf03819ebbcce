package command

var geoCommands = []command{}
