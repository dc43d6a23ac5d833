package httpapi

import (
	"net/http"

	"github.com/berth-project/berth/internal/httpapi/admit"
	"github.com/berth-project/berth/internal/model"
)

// chargeFor counts the request against the plugin of the volume, if there is such a volume.
func (h *handler) chargeFor(r *http.Request, key model.VolumeKey) error {
	if v := h.server.State().Volume(key); v != nil {
		return admit.Charge(r.Context(), v.Spec.Plugin)
	}
	return nil
}
