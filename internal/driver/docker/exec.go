package docker

import (
	"context"
	"errors"

	"github.com/berth-project/berth/internal/driver"
)

// Exec implements [driver.Process].
func (p *process) Exec(context.Context, driver.Command) (int, error) {
	return 0, errors.New("this driver cannot run a command inside a task")
}
