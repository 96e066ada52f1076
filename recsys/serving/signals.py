from django.dispatch import Signal

logged = Signal()  # Impressions or exposures have been stored.
expiring = Signal()  # Old impressions are about to be deleted. It comes daily, while the log has any.
