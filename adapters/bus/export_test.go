package bus

const MaxCommandBytes = maxCommandBytes

var ParseCommand = parseCommand
