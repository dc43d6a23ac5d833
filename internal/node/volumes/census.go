package volumes

import "github.com/berth-project/berth/internal/model"

// Ailing returns the state of each mount that is not well. One counts as dead until its repair is over.
func (m *Manager) Ailing() map[model.Traced]model.MountState {
	m.mu.Lock()
	defer m.mu.Unlock()
	ailing := map[model.Traced]model.MountState{}
	for _, v := range m.volumes {
		state := v.health.sight.State
		if v.health.repair != nil {
			state = model.MountDead
		}
		if state > model.MountAlive {
			ailing[model.Traced{Volume: v.record.Volume, Handle: v.handle}] = state
		}
	}
	return ailing
}

// Repairs counts those that have begun.
func (m *Manager) Repairs() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.repairs
}
