"""What tests share: real servers, a throwaway Postgres, and a client with shortcuts."""
