"""Prints a .env file of new secrets for docker-compose.yaml."""

import base64
import secrets

for name, size in {"ADMIN_PASSWORD": 12, "POSTGRES_PASSWORD": 24, "REDIS_PASSWORD": 24, "JWT_SECRET": 48}.items():
    print(f"{name}={secrets.token_hex(size)}")
for name in ("API_SECRET", "S3_ACCESS_KEY", "S3_SECRET_KEY"):
    print(f"{name}={secrets.token_hex(20)}")
print(f"FERNET_KEY={base64.urlsafe_b64encode(secrets.token_bytes(32)).decode()}")
