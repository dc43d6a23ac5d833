package nomadcompat

// The header fields of an export or import that is asked for its progress. Each holds JSON.
const (
	// WaitHeader is a problem, in an interim reply.
	WaitHeader = "X-Berth-Wait"
	// An export ends with one of these trailers: a [model.TransferSummary], or the text of an error.
	SummaryTrailer = "X-Berth-Summary"
	ErrorTrailer   = "X-Berth-Error"
)
