package data

var OnDisk = onDisk
