package nomadcompat

// The tables from which the page on compatibility is made.
var (
	DriverOptions      = driverOptions
	IdleOptions        = idleOptions
	LaterOptions       = laterOptions
	ReservedParameters = reservedParameters
)
