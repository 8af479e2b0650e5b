from airflow.api_fastapi.auth.managers.simple.simple_auth_manager import SimpleAuthManager


class GuestSeesOneDag(SimpleAuthManager):
    def is_authorized_dag(self, *, user, details=None, **others):
        if user.username == "guest" and details and details.id not in (None, "waiting"):
            return False
        return super().is_authorized_dag(user=user, details=details, **others)
